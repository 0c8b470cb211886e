import { get, post } from "../lib/api.js";
import { h, icon } from "../lib/dom.js";
import { folderName, go, href } from "../lib/routes.js";
import { empty, field, form, page, textInput } from "../lib/widgets.js";

export async function projectsPage(projects) {
  const { folder } = await get("/daemon");
  const suggested = projects.length ? "" : folder;
  const input = textInput({ required: true, placeholder: "~/code/my-project", value: suggested });
  const add = async () => go((await post("/projects", { path: input.value.trim() })).id, "chat");
  const card = ({ id, path }) =>
    h(
      "a.card.project",
      { href: href(id, "chat") },
      icon("folder"),
      h("div", h("strong", folderName(path)), h("small", path)),
    );
  return page(
    "Projects",
    "A project is a folder, with its own chats, skills, tools and schedules.",
    null,
    projects.length
      ? h(".projects", projects.map(card))
      : h(".card", empty("folder", "No projects yet", "Add the folder that you want to work in.")),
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
