# The amount is never checked. The note rightly is not.
version: 1
name: value
state: {invoice: {read: invoice.json, default: {}}}
prompt: Write invoice.json for customer C-17, with the amount for 3 hours at 80 each, and a note.
agent:
  plan: [{write: invoice.json, json: {customer: C-17, amount: 240, note: Thank you for your order.}}]
scoring:
  checks:
    - {name: the invoice, state: {of: invoice, contains: {customer: C-17}}}
