"""Forms that hold a tensor channels-last, as rows, and work by Gather and MatMul.

They take a few large steps where `polyphase` takes many small ones, which pays with many channels.
"""
