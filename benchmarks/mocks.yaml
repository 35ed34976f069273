version: 1
name: mocks
description: Five calls of a mock, as instant_provider.py asks for them.
mocks:
  shop:
    data:
      orders: {"17": {status: paid}, "18": {status: paid}, "19": {status: paid}}
    tools:
      list_orders:
        description: List the ids of all orders.
        returns: "{{ data.orders | list }}"
      get_order:
        description: Look up an order.
        args: {id: string}
        returns: "{{ data.orders[args.id] }}"
      refund:
        description: Refund an order.
        args: {id: string}
        rules:
          - when: "{{ data.orders[args.id].status != 'paid' }}"
            error: Only a paid order can be refunded.
          - set: [{path: [orders, "{{ args.id }}", status], value: refunded}]
            returns: Refunded.
prompt: Please refund orders 17 and 18.
agent:
  model: {id: "openai:instant", base_url: "http://127.0.0.1:1/v1"}  # the benchmark puts its provider here
scoring:
  checks:
    - name: both are refunded
      state:
        of: shop
        path: $.orders
        equals: {"17": {status: refunded}, "18": {status: refunded}, "19": {status: paid}}
