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

const repositoryOf = (text) =>
  /^\w[\w.-]*\/\w[\w.-]*$/.test(text) ? `https://github.com/${text}` : text;

const ID = { name: "id", label: "Id (optional)", hint: "The name that it gets in the catalog." };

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
    { name: "bin", label: "Program (optional)", hint: "Only if the package has several." },
    { name: "args", label: "Arguments (optional)", rows: 2, hint: "One on each line." },
    {
      name: "env",
      label: "Environment (optional)",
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
    fields: [
      {
        name: "repository",
        label: "Repository",
        required: true,
        placeholder: "owner/repo, a URL or a path",
      },
      { name: "ref", label: "Branch, tag or commit (optional)" },
      {
        name: "subdirectory",
        label: "Subdirectory (optional)",
        hint: "If it holds several skills or plugins, you are offered a choice.",
      },
      ID,
    ],
    source: ({ repository, ...rest }) => ({
      type: "git",
      repository: repositoryOf(repository),
      ...rest,
    }),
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
    ],
    source: ({ config }) => ({ type: "mcp-config", config }),
  },
  browser: {
    title: "Browser",
    about: "Playwright preset",
    fields: [
      {
        name: "executablePath",
        label: "Chrome or Chromium (optional)",
        hint: "Found by itself if left empty. It is driven with a throw-away profile, and takes a screenshot as proof.",
      },
    ],
    source: (values) => ({ type: "preset", preset: "playwright-browser", ...values }),
  },
};
