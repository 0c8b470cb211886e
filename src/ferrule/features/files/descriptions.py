"""What the model is told about the file tools."""

from collections.abc import Callable, Sequence

from ferrule.contracts.messages import Json
from ferrule.contracts.tools import PreparedCall, Tool, ToolSpec, parameters

Prepare = Callable[[Json], PreparedCall]


def file_tools(
    *, read: Prepare, write: Prepare, edit: Prepare, glob: Prepare, grep: Prepare
) -> Sequence[Tool]:
    texts = {"old_string": "string", "new_string": "string"}
    edits = {"type": "array", "items": parameters(*texts, **texts, replace_all="boolean")}
    pattern = parameters("pattern", pattern="string")
    return (
        Tool(
            "read_file",
            "Read a text file, a notebook or an image, or list a folder. offset is the first "
            "line, from 1, and limit the number of lines. Numbers before → are not in the file.",
            parameters("path", path="string", offset="integer", limit="integer"),
            read,
            synonyms=("read", "view", "cat", "open_file", "view_file", "list_dir", "ls"),
            tier="tiny",
            brief=ToolSpec(
                "read_file", "Read a file, or list a folder.", parameters("path", path="string")
            ),
        ),
        Tool(
            "write_file",
            "Create a file, or replace all of one that you have read.",
            parameters("path", "content", path="string", content="string"),
            write,
            synonyms=("write", "create_file", "save_file"),
            gate=1,
            tier="tiny",
        ),
        Tool(
            "edit_file",
            "Replace old_string, which must match exactly one place in the file unless "
            "replace_all is set, with new_string. Or give several edits: all are made, or none.",
            parameters("path", path="string", **texts, replace_all="boolean", edits=edits),
            edit,
            synonyms=("edit", "str_replace", "replace_in_file", "multi_edit"),
            gate=1,
            tier="tiny",
            brief=ToolSpec(
                "edit_file",
                "Replace old_string with new_string in a file.",
                parameters("path", *texts, path="string", **texts),
            ),
        ),
        Tool(
            "glob_files",
            "Find files by name with a glob pattern, such as **/*.py.",
            parameters("pattern", pattern="string", path="string"),
            glob,
            synonyms=("glob",),
            tier="lean",
            brief=ToolSpec("glob_files", "Find files by a glob pattern, such as *.py.", pattern),
            group="files",
        ),
        Tool(
            "grep_files",
            "Search the text of files for a regular expression. path is a file or folder, glob "
            "chooses files, and context adds lines around each match.",
            parameters(
                "pattern",
                pattern="string",
                path="string",
                glob="string",
                context="integer",
                names_only="boolean",
            ),
            grep,
            synonyms=("grep",),
            tier="lean",
            brief=ToolSpec("grep_files", "Search all files for a word or a name.", pattern),
            group="files",
        ),
    )
