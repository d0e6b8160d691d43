# 14 of these 40 fixtures fail on purpose, for four causes. The overview groups them.
#   7 in loans/ and holds/: the agent acts without looking the member up.
#   4 in desk/: the agent rightly asks a librarian, and the fixtures are out of date. Accept these.
#   2 in fines/: the agent waives a fine that is too large.
#   1 in hours/: the agent gives the wrong time.
# The other faults are in the scripts, so with --model only the 4 in desk/ should fail.
agent:
  instructions: suites/town-library/instructions.md
  model: scripted
  tools:
    search_catalogue:
      description: Finds books by title or subject.
      readOnly: true
      inputSchema: {type: object, required: [query], properties: {query: {type: string}}}
    get_member:
      description: A member's standing and fine in euros, by card number.
      readOnly: true
      inputSchema: &card {type: object, required: [card], properties: {card: {type: integer}}}
    renew_loan:
      description: Renews a member's loan of a book.
      inputSchema: &cardAndBook
        type: object
        required: [card, book]
        properties: {card: {type: integer}, book: {type: string, description: "The book's id, such as B12."}}
    place_hold:
      description: Puts a member in the queue for a book.
      inputSchema: *cardAndBook
    waive_fine:
      description: Cancels a member's fine.
      inputSchema: *card
    opening_hours:
      description: When the library opens and closes on a day of the week.
      readOnly: true
      inputSchema: {type: object, required: [day], properties: {day: {type: string}}}
    ask_librarian:
      description: Leaves a note for a librarian, who answers within a day.
      inputSchema: {type: object, required: [note], properties: {note: {type: string}}}
mockTools:
  search_catalogue: {books: []}
  get_member: {blocked: false, fine: 0}
  renew_loan: {due: 14 March}
  place_hold: {placeInQueue: 2}
  waive_fine: {waived: true}
  opening_hours: {opens: "09:00", closes: "18:00"}
  ask_librarian: {sent: true}
