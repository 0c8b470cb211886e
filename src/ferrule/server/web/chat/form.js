// The fields of a question's form, from their JSON Schema.

import { h } from "../lib/dom.js";
import { field, textInput } from "../lib/widgets.js";

const TYPES = { email: "email", uri: "url", date: "date" };

export function formInput(name, schema, required) {
  const [control, read] = controlFor(schema, required);
  return {
    element: field(schema.title ?? name, control, schema.description),
    entry: () => [name, read()],
  };
}

function controlFor(schema, required) {
  const multiple = schema.type === "array";
  const options = optionsOf(multiple ? (schema.items ?? {}) : schema);
  const preset = [schema.default].flat();
  if (options && multiple) {
    const boxes = options.map(([value]) =>
      h("input", { type: "checkbox", checked: preset.includes(value) }),
    );
    const group = h(
      ".options",
      { role: "group" },
      options.map(([, title], index) => h("label.check", boxes[index], title)),
    );
    return [
      group,
      () => options.filter((_, index) => boxes[index].checked).map(([value]) => value),
    ];
  }
  if (options) {
    const select = h(
      "select",
      { required },
      h("option", { value: "" }, "Choose…"),
      options.map(([value, title], index) =>
        h("option", { value: index, selected: preset.includes(value) }, title),
      ),
    );
    return [select, () => options[select.value]?.[0]];
  }
  if (schema.type === "boolean") {
    const box = h("input", { type: "checkbox", checked: schema.default === true });
    return [box, () => box.checked];
  }
  if (schema.format === "markdown") {
    const area = h("textarea", { required });
    area.defaultValue = schema.default ?? "";
    return [area, () => area.value];
  }
  const numeric = schema.type === "number" || schema.type === "integer";
  const input = textInput({
    required,
    value: schema.default,
    type: numeric ? "number" : schema.writeOnly ? "password" : (TYPES[schema.format] ?? "text"),
    step: schema.type === "number" && "any",
    min: schema.minimum,
    max: schema.maximum,
    minlength: schema.minLength,
    maxlength: schema.maxLength,
  });
  return [
    input,
    () => (input.value === "" ? undefined : numeric ? input.valueAsNumber : input.value),
  ];
}

function optionsOf(schema) {
  const titled = (schema.oneOf ?? schema.anyOf)?.map((it) => [it.const, it.title ?? it.const]);
  return titled ?? schema.enum?.map((value, index) => [value, schema.enumNames?.[index] ?? value]);
}
