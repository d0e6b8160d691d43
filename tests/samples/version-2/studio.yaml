providers:
  lab:
    baseUrl: http://127.0.0.1:41701/v1
    api: chat
    free: true
  resp:
    baseUrl: http://127.0.0.1:41701/v1
    api: responses
    free: true
tiers:
  responses: resp:small
judge: lab:judge
