"""LangChain and LangGraph, which are three packages that may be imported apart."""
