// Where the user is: `#/PROJECT/PAGE/SESSION`, so that a reload comes back to the same place.

export const href = (...parts) => `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;

export function here() {
  const [project, page, session] = location.hash.slice(2).split("/");
  return { project, page, session };
}

export function go(...parts) {
  if (location.hash === href(...parts)) dispatchEvent(new Event("hashchange"));
  else location.hash = href(...parts);
}

export const folderName = (path) => path.split("/").at(-1) || path;

/** Its folder's name, with as many of the folders above as tell it from the other projects. */
export function projectName({ path }, projects) {
  const parts = path.split("/");
  const isOwn = (end) => !projects.some((it) => it.path !== path && it.path.endsWith(`/${end}`));
  return parts.map((_, index) => parts.slice(-index - 1).join("/")).find(isOwn) || path;
}
