// The kinds of source, each with its fields and the descriptor's `source` that they make.

const lines = (text = "") =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

function variables(text) {
  return Object.fromEntries(
    lines(text).map((line) => {
      const [, name, value] = /^(\w+)\s*=\s*(.*)$/.exec(line) ?? [];
      if (!name) throw new Error("Environment: write each line as NAME=value.");
      return [name, value];
    }),
  );
}

/** A field's text. The browser's own check lets spaces pass. */
export function filledIn(control, label) {
  if (control.value.trim()) return control.value.trim();
  control.focus();
  throw new Error(`Fill in ${label}.`);
}

const ID = { name: "id", label: "Id", hint: "The name that it gets in the catalog." };

const server = (type, title, example) => ({
  title,
  about: "MCP server",
  fields: [
    {
      name: "package",
      label: "Package",
      required: true,
      placeholder: example,
      hint: "It is pinned to one exact version.",
    },
    { name: "bin", label: "Program", hint: "Only if the package has several." },
    { name: "args", label: "Arguments", rows: 2, hint: "One on each line." },
    {
      name: "env",
      label: "Environment",
      rows: 2,
      hint: "One on each line. Write a secret as `TOKEN=${MY_TOKEN}`.",
    },
    ID,
  ],
  source: ({ args, env, ...named }) => ({ type, ...named, args: lines(args), env: variables(env) }),
});

export const SOURCES = {
  local: {
    title: "Local folder",
    about: "Skills or plugins",
    hasSkills: true,
    fields: [
      {
        name: "path",
        label: "Folder",
        required: true,
        placeholder: "~/skills/release-notes",
        hint: "A skill, a plugin or a collection, on the daemon's machine.",
      },
      ID,
    ],
    source: ({ path }) => ({ type: "local", path }),
  },
  git: {
    title: "Git repository",
    about: "Skills or plugins",
    hasSkills: true,
    fields: [
      {
        name: "repository",
        label: "Repository",
        required: true,
        placeholder: "owner/repo, a URL or a path",
      },
      { name: "ref", label: "Branch, tag or commit" },
      {
        name: "subdirectory",
        label: "Subdirectory",
        hint: "If it holds several skills or plugins, you are offered a choice.",
      },
      ID,
    ],
    source: (values) => ({ type: "git", ...values }),
  },
  npm: server("npm", "npm package", "@modelcontextprotocol/server-filesystem"),
  pypi: server("pypi", "PyPI package", "mcp-server-time"),
  json: {
    title: "MCP JSON",
    about: "Pasted servers",
    fields: [
      {
        name: "config",
        label: "Configuration",
        required: true,
        rows: 8,
        placeholder: '{"mcpServers": {"notes": {"command": "notes-mcp"}}}',
        hint: "As a server's README gives it. Write a secret as `${NAME}`.",
      },
      { ...ID, hint: "For one server, in place of its name in the JSON." },
    ],
    source: ({ config }) => ({ type: "mcp-config", config }),
  },
  browser: {
    title: "Browser",
    about: "Playwright preset",
    fields: [
      {
        name: "executablePath",
        label: "Chrome or Chromium",
        hint: "Found by itself if left empty. It is driven with a throw-away profile, and takes a screenshot as proof.",
      },
    ],
    source: (values) => ({ type: "preset", preset: "playwright-browser", ...values }),
  },
};

/** Each field's label, by its name in a descriptor's `source`. */
export const LABELS = Object.fromEntries(
  Object.values(SOURCES).flatMap((kind) => kind.fields.map(({ name, label }) => [name, label])),
);
