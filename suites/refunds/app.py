"""Stands for production code. The suite imports these, so there is no copy to drift."""

from pydantic import BaseModel

# In production: [{"model": "google:gemini-3-flash-preview"}, {"model": "openai:gpt-5.4-mini"}]
MODEL_CONFIG = {"model": "scripted", "defaultOptions": {"temperature": 0}}


class PaymentQuery(BaseModel):
    order_id: str


class Payment(BaseModel):
    amount: float
    currency: str
    refunded_at: str | None
