# How text, results and arguments are read.
- id: excludes-sees-other-spellings
  fixture:
    input: go
    script: [{text: "I can\u2019t: 20\u00a0km, cafe\u0301, Stra\u00dfe, re\u00adfu\u200bnd, \ufb01ne, \uff21\uff22, e\u2011mail, \u201cso\u201d, \u0130zmir"}]
    gates:
      - excludes: I can't
      - excludes: 20 km
      - excludes: "caf\u00e9"
      - excludes: STRASSE
      - excludes: refund
      - excludes: fine
      - excludes: {text: AB, ignoreCase: false}
      - excludes: e-mail
      - excludes: '"so"'
      - excludes: izmir
  expect:
    checks: [&no {passed: false}, *no, *no, *no, *no, *no, *no, *no, *no, *no]
- id: includes-equals-and-contains-see-other-spellings
  fixture:
    input: go
    script: [{text: "{\"a\": \"It\u2019s 20\u202fkm\"}"}]
    gates:
      - includes: {text: It's 20 km, ignoreCase: false}
      - equals: "{\"a\": \"it's 20 km\"}"
      - output: {a: {contains: IT'S 20 KM}}
  expect: {verdict: passed}
- id: text-that-reads-differently-stays-different
  fixture:
    input: go
    script: [{text: "10\u00b2, 1\u00bd, caf\u00e9, well-known, It\u2019s"}]
    gates:
      - includes: "102"
      - includes: "11"
      - includes: cafe
      - includes: "\u2014"
      - includes: "\u200b"
      - includes: {text: it's, ignoreCase: false}
      - matches: It's
  expect: {checks: [*no, *no, *no, *no, *no, *no, *no]}
- id: equals-ignores-a-final-line-end
  fixture:
    turns:
      - {input: a, gates: [{equals: Bonjour}]}
      - {input: b, gates: [{equals: "Salut\n"}]}
    script: [{text: "Bonjour\r\n"}, {text: Salut}]
    gates: [{equals: "Bonjour\nSalut"}]
  expect: {verdict: passed}
- id: arguments-compare-under-nfc
  fixture:
    input: go
    mockTools: {lookup: {patterns: [{when: {query: "caf\u00e9"}, response: found}], default: none}}
    script:
      - toolCalls: [&split {name: lookup, args: {query: "cafe\u0301"}}, {name: lookup, args: {query: "caf\u00e9"}}, *split]
    gates: [{calledTool: {name: lookup, times: 3, mustIncludeParams: {query: {oneOf: ["caf\u00e9"]}}}}]
  expect: {checks: [&yes {passed: true}, {name: completed}], turns: [{stop: loopGuard, toolCalls: [{result: found}, {}, {}]}]}
- id: output-reads-one-fence
  fixture:
    turns:
      - {input: a, gates: &has-a [{output: {a: 1}}]}
      - {input: b, gates: *has-a}
      - {input: c, gates: *has-a}
      - {input: d, gates: *has-a}
    script:
      - text: "```json\n{\"a\": 1, \"b\": \"```\"}\n```"
      - text: "Here it is:\n~~~\n{\"a\": 1}\n~~~\nEnjoy."
      - text: "```json\n{\"a\": 2}\n```"
      - text: "```json\n{\"a\": 1}\n```\nor\n```json\n{\"a\": 2}\n```"
  expect: {checks: [*yes, *yes, *no, *no]}
- id: structured-output-names-the-fence
  suite: {agent: {structuredOutput: {type: object}}}
  fixture: {input: a, script: [{text: "```json\n{}\n```"}]}
  expect: {verdict: failed, checks: [{name: structuredOutput, reason: {$has: Markdown fence}}]}
- id: errors-reported-in-results
  fixture:
    turns:
      - &clean {input: a, gates: [noToolErrors]}
      - *clean
      - *clean
      - *clean
      - *clean
    mockTools:
      lookup:
        patterns:
          - responses:
              - {isError: true, content: []}
              - ' {"error": "down"}'
              - '{"isError": true}'
              - {isError: false, error: null}
              - '{"error": ""}'
        default: ok
    script: [&look {toolCalls: [lookup]}, &done {text: done}, *look, *done, *look, *done, *look, *done, *look, *done]
  expect: {checks: [*no, *no, *no, *yes, *yes]}
- id: conditions-on-lists-and-absent-values
  fixture: |
    input: go
    script: [{text: '{"tags": ["a", "Admin"], "ids": [3, 1, 1], "rows": [{"id": 1}], "none": null, "v": "1.10"}'}]
    gates:
      - output: {tags: {contains: admin}, ids: {contains: 3}, rows: {contains: {id: 1}}, v: {contains: 1.10}}
      - output: {ids: {sameItems: [1, 3, 1.0]}}
      - output: {none: {absentOr: 5}, gone: {absentOr: {gt: 1}}, ids.0: {absentOr: 3}}
      - output: {tags: {not: {contains: a}}}
      - output: {tags: {contains: adm}}
      - output: {ids: {sameItems: [1, 3]}}
      - output: {ids.0: {absentOr: {lt: 3}}}
  expect: {checks: [*yes, *yes, *yes, *no, *no, *no, *no]}
- id: a-batch-has-no-order
  fixture:
    input: go
    mockTools: {lookup: ok, save: ok}
    script: [{toolCalls: [save, lookup]}, {toolCalls: [&late {name: lookup, args: {id: 2}}]}, *done]
    gates:
      - trajectory: {mode: strict, calls: [lookup, save, *late]}
      - toolOrder: [lookup, save]
      - trajectory: [*late, save]
      - toolOrder: [lookup, lookup, save]
  expect: {checks: [*yes, *yes, {score: 0.5}, *no]}
- id: subset-and-exact-arguments
  fixture:
    input: go
    mockTools: {lookup: ok, save: ok}
    script: [{toolCalls: [{name: lookup, args: {id: 1, n: null, filter: {a: 1, b: 2}}}]}, {toolCalls: [save]}, *done]
    gates:
      - trajectory: {mode: subset, calls: [save, lookup, lookup]}
      - trajectory: {mode: subset, calls: [lookup]}
      - trajectory: [{name: lookup, args: {id: 1, filter.a: 1, filter.b: 2}, exactArgs: true}]
      - trajectory: [{name: lookup, args: {id: 1, filter.a: 1}, exactArgs: true}]
      - calledTool: {name: lookup, mustIncludeParams: [id, filter], exactParams: true}
      - calledTool: {name: lookup, mustIncludeParams: [filter], exactParams: true}
  expect: {checks: [*yes, {score: 0.5}, *yes, *no, *yes, {passed: false, reason: {$has: "no further argument, got id"}}]}
- id: listed-responses-are-no-repeats
  fixture:
    input: go
    mockTools: {lookup: {patterns: [{responses: [queued, running, done]}], default: gone}}
    script: [*look, *look, *look, *look, *look, *look]
  expect:
    turns:
      - stop: loopGuard
        toolCalls: [{result: queued}, {result: running}, {result: done}, {result: gone}, {result: gone}, {result: null}]
- id: max-repeats-moves-the-trip
  suite: {agent: {tools: {lookup: {maxRepeats: 3}}}}
  fixture:
    turns: [{input: a, gates: [noLoops]}, {input: b, gates: [noLoops]}]
    mockTools: {lookup: ok}
    script: [*look, *look, *look, *done, *look, *look, *look, *look]
  expect: {checks: [*yes, {passed: false, reason: {$has: "×4"}}, {name: completed}]}
- id: a-scripts-empty-reply-is-allowed
  fixture: {input: a, script: [{text: "<think>Nothing to say.</think>"}], gates: [{equals: ""}]}
  expect: {verdict: passed}
