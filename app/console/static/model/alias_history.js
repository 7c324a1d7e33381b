// Where an alias has pointed, and who moved it.

import { h } from "../dom.js";
import { when } from "../format.js";
import { table } from "../table.js";
import { badge, more } from "../widgets.js";

function described({ action, version, previous_version: previous }) {
  if (action === "delete") return `Removed from version ${previous}`;
  if (action === "undo") return `Moved back to version ${version}`;
  return previous ? `From version ${previous} to ${version}` : `Set to version ${version}`;
}

/** `moves` are the newest first. `undoButton(version)` makes the button that goes back to that version. */
export function aliasHistory(alias, moves, undoButton) {
  if (!moves.length) return null;
  const earlier = moves.find((move) => move.action !== "undo" && !move.undone)?.previous_version;
  const columns = [
    { name: "Move", value: described, draw: (move) => [described(move), move.undone && badge("undone", "dropped")] },
    { name: "When", value: (move) => move.moved_at, draw: (move) => when(move.moved_at) },
    { name: "Key", minor: true, value: (move) => move.key_name },
  ];
  return more(`History of ${alias}`, table(`Moves of ${alias}`, columns, moves), earlier && h("div", { class: "actions spaced" }, undoButton(earlier)));
}
