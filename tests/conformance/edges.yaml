# The same rules at their edges.
- id: calls-after-the-trip-still-count-against-a-ban
  fixture: |
    input: go
    mockTools: {lookup: ok, save: ok}
    script: [{toolCalls: [lookup, lookup, lookup, save]}, {text: done}]
    gates: [{didNotCall: save}]
  expect:
    checks: [{passed: false}, {name: completed}]
    turns: [{toolCalls: [{result: ok}, {result: ok}, {result: null, error: null, mock: null}, {name: save, mock: null}]}]
- id: guard-reads-1-and-1.0-as-equal-but-not-true
  fixture: |
    input: go
    mockTools: {lookup: ok}
    script:
      - toolCalls: [{name: lookup, args: {n: 1}}, {name: lookup, args: {n: true}}, {name: lookup, args: {n: 1.0}}]
      - toolCalls: [{name: lookup, args: {n: 1}}]
  expect: {turns: [{stop: loopGuard, toolCalls: [{result: ok}, {result: ok}, {result: ok}, {result: null}]}]}
- id: finalized-but-later-turns-unsent
  suite: {agent: {structuredOutput: {type: object}}}
  fixture: {inputs: [a, b], mockTools: {lookup: ok}, script: [{toolCalls: [lookup, lookup, lookup]}, {text: "{}"}], gates: [{calledTool: lookup}]}
  expect: {verdict: failed, checks: [{passed: true}, {name: completed, passed: false}]}
- id: empty-finalization-says-why
  suite: {maxSteps: 1, agent: {structuredOutput: {type: object}}}
  fixture: {input: a, mockTools: {lookup: ok}, script: [{text: "{}", toolCalls: [lookup]}, {text: ""}]}
  expect: {verdict: failed, turns: [{output: "", finalized: true, note: {$has: finalization}}], checks: [{name: structuredOutput}]}
- id: script-runs-out
  fixture: "inputs: [a, b]\nscript:\n  - text: one\n"
  expect: {verdict: error, checks: [], errors: [{line: 3, message: {$has: ran out}}]}
- id: script-when-skips
  fixture: |
    input: go
    mockTools: {lookup: {total: 0}}
    script: [{toolCalls: [lookup]}, {when: {lookup.total: {gt: 0}}, text: some}, {text: none}]
  expect: {turns: [{output: none}]}
- id: every-condition
  fixture: |
    input: go
    mockTools:
      lookup:
        patterns:
          - {when: {n: {gt: 1, lte: 3}}, response: range}
          - {when: {n: {oneOf: [7, a]}}, response: oneOf}
          - {when: {query: {matches: ^a.c$}}, response: regex}
          - {when: {filter.tags.0: x}, response: dotted}
          - {when: {filter: [1, 2]}, response: list}
          - {when: {id: {not: {isNull: yes}}}, response: not}
        default: none
    script:
      - toolCalls:
          - {name: lookup, args: {n: 3}}
          - {name: lookup, args: {n: 7.0}}
          - {name: lookup, args: {query: abc}}
          - {name: lookup, args: {filter: {tags: [x]}}}
          - {name: lookup, args: {filter: [1, 2]}}
          - {name: lookup, args: {id: 0}}
          - {name: lookup, args: {n: "2"}}
      - text: done
  expect:
    turns: [{toolCalls: [{result: range}, {result: oneOf}, {result: regex}, {result: dotted}, {result: list}, {result: not}, {result: none}]}]
- id: the-mocks-cap-beats-the-tools
  suite: {agent: {tools: {lookup: {maxExecutions: 1}, save: {maxExecutions: 1}}}}
  fixture: |
    input: go
    mockTools: {lookup: {response: ok, maxExecutions: 2}, save: ok}
    script: [{toolCalls: [lookup, lookup, save, save]}, {text: done}]
  expect: {turns: [{toolCalls: [{mock: static}, {mock: static}, {mock: static}, {mock: capped}]}]}
- id: data-with-a-when-of-its-own-is-static
  fixture: |
    input: go
    mockTools: {lookup: {events: [{when: tomorrow, title: Dentist}, {when: {day: 3}}]}, save: {response: ok}}
    script: [{toolCalls: [lookup, save]}, {text: done}]
  expect: {turns: [{toolCalls: [{mock: static}, {result: {response: ok}}]}]}
- id: bare-null-and-true-are-text-where-text-is-wanted
  fixture: "input: 1.50\nscript: [{text: value is null}]\ngates: [{excludes: null}, {includes: {text: True, ignoreCase: no}}]\n"
  expect: {turns: [{input: "1.50"}], checks: [{passed: false}, {passed: false}]}
- id: braces-in-a-regex-are-literal-and-case-ignores-context
  fixture: {input: go, script: [{text: "/users/{id} ΟΔΟΣΑ"}], gates: [{matches: "/users/{id}"}, {matches: "x{d}"}, {includes: ΟΔΟΣ}]}
  expect: {checks: [{passed: true}, {passed: false}, {passed: true}]}
- id: large-bounds-are-exact
  fixture: {input: go, script: [{text: '{"a": 9007199254740993}'}], gates: [{output: {a: {gt: 9007199254740993}}}]}
  expect: {verdict: failed}
- id: order-of-checks
  suite: {gates: [noLoops], scorers: [{includes: a}]}
  fixture: {turns: [{input: go, scorers: [{equals: a}], gates: [usedNoTools]}], scorers: [{matches: a}], gates: [noToolErrors], script: [{text: a}]}
  expect: {checks: [{name: usedNoTools}, {name: equals}, {name: noLoops}, {name: noToolErrors}, {name: includes}, {name: matches}]}
- id: report-only-scorers-check-nothing
  fixture: {input: go, script: [{text: a}], scorers: [{includes: b, threshold: 0}]}
  expect: {verdict: unchecked}
- id: threshold-with-a-maximum
  fixture: {input: go, script: [{text: night}], scorers: [{similarity: night, threshold: {max: 0.5}}]}
  expect: {verdict: scored}
- id: strict-trajectory-counts-extra-calls
  fixture: |
    input: go
    mockTools: {lookup: ok, save: ok}
    script: [{toolCalls: [save, lookup, save, {name: save, args: {n: 1}}]}, {text: done}]
    scorers: [{trajectory: {mode: strict, calls: [lookup, save]}}, {trajectory: [lookup, lookup]}]
  expect: {checks: [{score: 0.5}, {score: 0.5}]}
- id: unknown-tool-and-bad-json-are-rejected
  fixture: |
    input: go
    mockTools: {lookup: ok}
    script: [{toolCalls: [nope, {name: lookup, args: '{"query'}]}, {text: done}]
    gates: [{toolOrder: [lookup]}, {maxToolCalls: 1}]
  expect: {checks: [{passed: false}, {passed: false}], turns: [{toolCalls: [{error: {$has: nope}}, {error: {$has: JSON}}]}]}
- id: pinned-resource
  fixture: {input: go, memory: {resource: user-42}, script: [{text: a}]}
  expect: {resourceId: user-42}
- id: a-scripted-suite-ignores-tiers
  fixture: {input: go, metadata: {modelTier: fast, owner: search}, script: [{text: a}], gates: [{equals: a}]}
  expect: {verdict: passed, model: scripted, warnings: []}
