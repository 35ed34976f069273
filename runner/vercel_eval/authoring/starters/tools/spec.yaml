# yaml-language-server: $schema=./spec.schema.json
version: 1
name: NAME
description: The agent refunds one order, and leaves the others alone.

cases:
  - {id: kettle, order: A17}
  - {id: lamp, order: A18}

# The runner serves these tools. Every trial gets its own copy of the data, as the state `shop`.
mocks:
  shop:
    data:
      orders:
        A17: {item: kettle, status: paid}
        A18: {item: lamp, status: paid}
        A19: {item: rug, status: shipped}
    tools:
      list_orders:
        description: List the customer's orders.
        returns: "{{ data.orders }}"
      refund:
        description: Refund an order.
        args: {id: string}
        rules:  # the first whose `when` holds
          - when: "{{ data.orders[args.id].status != 'paid' }}"
            error: Only a paid order can be refunded.
          - set: [{path: [orders, "{{ args.id }}", status], value: refunded}]
            returns: Refunded.

prompt: I no longer want the {{ id }}. Please refund it.

agent:
  # The reference solution, which runs by default. For a real agent: --agent model:openai:gpt-6.2-sol
  plan:
    - call: shop.list_orders
    - {call: shop.refund, args: {id: "{{ order }}"}}

scoring:
  checks:
    - name: that order is refunded, and no other
      state: {of: shop, same_as: plan}
