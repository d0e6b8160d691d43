agent:
  factory: suites.approvals.agent:make_agent
  provider: scripted
  tools:
    refund: {function: suites.approvals.agent:refund}
