// The folders that the daemon serves.

import { get, path, post } from "../lib/api.js";
import { h, icon } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { patch } from "../lib/patch.js";
import { folderName, go, here, href, projectName } from "../lib/routes.js";
import {
  attempt,
  badge,
  button,
  callout,
  confirm,
  empty,
  field,
  form,
  iconButton,
  page,
  textInput,
} from "../lib/widgets.js";

const NONE = "Add the folder that you want to work in.";
const UNKNOWN =
  "That project has been removed, or the link to it is wrong. Its folder can be added again.";
const REMOVAL =
  "Its open chats are closed and the daemon no longer runs its jobs. Nothing is deleted, and you can add it again.";

/** `changed(projects)` is called whenever the list is drawn. */
export async function projectsPage(projects, changed, signal) {
  const { folder } = await get("/daemon", signal);
  const suggested = projects.length ? "" : folder;
  const input = textInput({ required: true, placeholder: "~/code/my-project", value: suggested });
  const [list, report] = [h(".stack", { tabindex: -1 }), h(".report")];
  const refresh = watch("/projects", show, signal);

  async function add() {
    const added = await post("/projects", { path: input.value.trim() }).catch((error) => {
      throw new Error(error.message.replace(/^path: /, ""));
    });
    if (projects.some((it) => it.id === added.id))
      throw new Error(
        `${added.path} is already a project: ${projectName(added, projects)}, above.`,
      );
    go(added.id, "chat");
  }

  function card(project) {
    const name = projectName(project, projects);
    const remove = (event) =>
      attempt(event.currentTarget, report, async () => {
        if (!(await removeProject(project))) return;
        await refresh();
        list.focus();
      });
    return h(
      ".card.project",
      { key: project.id },
      h(
        "a",
        { href: href(project.id, "chat") },
        icon(project.missing ? "alert" : "folder"),
        h(
          "div",
          h(".name", h("strong", name), project.missing && badge("Folder missing", "bad")),
          h("small", project.path),
        ),
      ),
      iconButton("trash", `Remove ${name}`, remove),
    );
  }

  function show(all) {
    projects = all;
    const none = h(".card", empty("folder", "No projects yet", NONE));
    patch(list, all.length ? h(".projects", all.map(card)) : none);
    changed(all);
  }

  await refresh();
  return page(
    "Projects",
    "A project is a folder, with its own chats, skills, tools and schedules.",
    null,
    ![undefined, "", "projects"].includes(here().project) && callout("warning", UNKNOWN),
    report,
    list,
    h(
      "section.card",
      h("h2", "Add a project"),
      form(
        "Add project",
        add,
        field("Folder", input, "A path on the daemon's machine, from `/` or `~`."),
      ),
    ),
  );
}

/** Stands for each page of a project whose folder is gone, until that is back. */
export function missingPage(project) {
  const report = h(".report");
  const remove = (event) =>
    attempt(event.currentTarget, report, async () => {
      if (await removeProject(project)) go("projects");
    });
  return h(
    ".page",
    empty(
      "alert",
      "This project's folder is missing",
      `There is no folder at ${project.path}. Put it back, or remove the project.`,
      button("Remove project", remove, "danger"),
    ),
    report,
  );
}

/** Asks first. Resolves to whether it was removed. */
async function removeProject(project) {
  const question = `Remove ${folderName(project.path)}?`;
  const agreed = await confirm(question, "Remove", h("p.muted", project.path), h("p", REMOVAL));
  if (agreed) await post(path`/projects/${project.id}/remove`);
  return agreed;
}
