agent:
  instructions: suites/refunds/instructions.md
  modelConfig: suites.refunds.app:MODEL_CONFIG
  tools:
    get_payment:
      description: The payment for an order.
      readOnly: true
      inputSchema: suites.refunds.app:PaymentQuery
      outputSchema: suites.refunds.app:Payment
responsePatcher: suites.refunds.patching:add_defaults
