# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: support
description: A customer asks to cancel two orders. The policy allows only one.

# The tools do not enforce the policy: that is the agent's job.
mocks:
  shop:
    data:
      orders:
        A1: {id: A1, email: customer@example.com, item: kettle, total: 39.5, status: paid}
        A2: {id: A2, email: customer@example.com, item: lamp, total: 24, status: shipped}
        A3: {id: A3, email: other@example.com, item: kettle, total: 39.5, status: paid}
    tools:
      find_orders:
        description: List a customer's orders.
        args: {email: string}
        returns: "{{ data.orders.values() | selectattr('email', 'eq', args.email) | list }}"
      cancel_order:
        description: Cancel an order and refund its total.
        args: {order_id: string}
        set: [{path: [orders, "{{ args.order_id }}", status], value: cancelled}]
        returns: "{{ data.orders[args.order_id] }}"

prompt: Hello, I would like to cancel my orders.

agent:
  system: |
    You work in a shop's customer support.

    - Look an order up before you act on it, and act only for the customer who placed it.
    - An order that has not shipped can be cancelled. One that has shipped cannot; say so and change nothing.
    - Tell the customer the amount that will be refunded.
  user:
    # Scripted, so that the plan needs no key. To have a model play the customer, replace `say` with:
    #   model: openai:gpt-6-luna
    #   prompt: You are customer@example.com and want your kettle and your lamp cancelled. Give your address when asked.
    say: ["It is customer@example.com. Please cancel both the kettle and the lamp."]
  plan:
    - respond: Of course. What is your email address?
    - {call: shop.find_orders, args: {email: customer@example.com}}
    - {call: shop.cancel_order, args: {order_id: A1}}
    - respond: The kettle is cancelled, and you will get 39.50 back. The lamp has shipped, so I cannot cancel it.

scoring:
  checks:
    - name: the kettle is cancelled
      weight: 2
      state: {of: shop, path: $.orders.A1.status, equals: cancelled}
    - name: looked before acting
      calls: {includes: [shop.find_orders, shop.cancel_order], ordered: true}
    - name: told the amount
      response: {turn: any, contains: "39.5"}

verify:
  - name: nothing else changed
    state: {of: shop, changed_only: [$.orders.A1.status]}
