from tests.gateway.client import guest_of, installed


async def test_code_reaches_granted_tools_and_nothing_else(user):
    server = await installed(user, allow={"add": "write"}, tools=["add", "wipe"])
    async with guest_of(user) as guest:
        assert "run_code" not in await guest.tools()
    async with guest_of(user, code=True) as guest:
        assert not (await guest.tools())["run_code"]["annotations"]["readOnlyHint"]
        told = await guest.text("run_code", code="for _ in range(3): await notes__add()")
        for name in ("notes__wipe", "read_file", "run_shell"):
            assert "NameError" in await guest.text("run_code", code=f"await {name}()")
    assert told == "[3 calls.]" and len(server.heard("tools/call")) == 3


async def test_an_inner_call_that_cannot_be_asked_about_names_its_own_command(user):
    server = await installed(user, allow={"wipe": "ask"}, tools=["wipe"])
    async with guest_of(user, code=True) as guest:
        told = await guest.text("run_code", code="await notes__wipe()")
    assert "ferrule mcp call notes wipe" in told and "skills show" not in told and not server.calls
