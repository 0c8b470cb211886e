"""Lets the agent look up stock in a Python function, and asks before it orders more."""

import asyncio
import sys

import ferrule

STOCK = {"washer": 12, "bolt": 0}


def stock_level(part: str) -> int:
    """How many of a part are in stock."""
    return STOCK.get(part, 0)


def order(part: str, quantity: int = 10) -> str:
    """Orders more of a part."""
    STOCK[part] = stock_level(part) + quantity
    return f"Ordered {quantity}."


async def main(prompt: str) -> int:
    async with ferrule.open_session(".") as session:
        session.add_tool(stock_level)
        session.add_tool(order, ask=True)
        async for event in session.stream(prompt):
            match event:
                case ferrule.TextDelta(text=text):
                    print(text, end="", flush=True)
                case ferrule.ToolFinished():
                    print(f"[{event.tool} {event.title}: {event.state}]")
                case ferrule.Asked(question=question):
                    print(question.title, question.text, sep="\n")
                    reply = await asyncio.to_thread(input, "Allow? [y/N] ")
                    session.answer(event, "y" if reply.strip() == "y" else "n")
                case ferrule.TurnEnded(error=str(error)):
                    print(error, file=sys.stderr)
                    return 1
    print(f"\nIn stock: {STOCK}")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(" ".join(sys.argv[1:]) or "Order bolts if we have none.")))
