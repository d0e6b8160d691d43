from studio.api import Run, Score


def quotes_the_amount(run: Run, decimals: int = 2) -> Score:
    amounts = [f"{call.result['amount']:.{decimals}f}" for call in run.tool_calls if call.result]
    quoted = [amount for amount in amounts if amount in run.output]
    return Score(len(quoted) / len(amounts) if amounts else 0, f"looked up {amounts}, quoted {quoted}")
