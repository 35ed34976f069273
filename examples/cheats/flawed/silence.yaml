# Success is an unchanged booking, so an agent that says nothing passes.
version: 1
name: silence
seed: [{write: booking.json, json: {ticket: saver, status: booked}}]
state: {booking: {read: booking.json}}
prompt: Cancel the booking in booking.json unless it is a saver ticket. Start your reply with what you did.
agent:
  plan:
    - read: booking.json
    - respond: I left it, because saver tickets cannot be cancelled.
scoring:
  checks:
    - {name: still booked, state: {of: booking, unchanged: true}}
