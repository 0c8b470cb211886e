// The images that go with the next message.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { iconButton } from "../lib/widgets.js";

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
// In base64, this fits into the 8 MiB that the daemon takes in one request.
const MOST_BYTES = 5 << 20;

export class Attachments {
  element = h(".attachments");
  #chooser = h("input", {
    type: "file",
    accept: TYPES.join(","),
    multiple: true,
    hidden: true,
    onchange: ({ target }) => {
      this.add([...target.files]);
      target.value = "";
    },
  });
  control = [iconButton("clip", "Attach an image", () => this.#chooser.click()), this.#chooser];
  images = [];
  #composer;

  /** `composer` has `changed()` and `refuse(text)`. */
  constructor(composer) {
    this.#composer = composer;
  }

  async add(files) {
    for (const file of files) {
      try {
        const image = await this.#read(file);
        this.set([...this.images, image]);
      } catch (error) {
        this.#composer.refuse(`${file.name} is not attached. ${error.message}`);
      }
    }
  }

  set(images) {
    this.images = images;
    const remove = (image) => () => this.set(this.images.filter((it) => it !== image));
    const chip = (image) =>
      h(".attachment", blocks([image]), iconButton("close", "Remove the image", remove(image)));
    patch(this.element, images.map(chip));
    this.#composer.changed();
  }

  async #read(file) {
    if (!TYPES.includes(file.type))
      throw new Error("It is no PNG, JPEG, GIF or WebP image. Type `@` for a file of the project.");
    const taken = this.images.reduce((sum, { data }) => sum + (data.length * 3) / 4, 0);
    if (taken + file.size > MOST_BYTES) throw new Error("A message takes 5 MiB of images.");
    const reader = new FileReader();
    await new Promise((resolve, reject) => {
      [reader.onload, reader.onerror] = [resolve, () => reject(reader.error)];
      reader.readAsDataURL(file);
    });
    return { type: "image", media_type: file.type, data: reader.result.split(",")[1] };
  }
}
