// The job's four steps: which one is due, and what to tell the person about it.
import { counted } from "./common.js";

export function currentStep({ n_to_audit, n_to_review, n_labelled, n_rows }) {
  if (n_to_audit) return "audit";
  if (n_to_review) return "review";
  if (n_to_review === 0 || n_labelled === n_rows) return "download";
  return "label";
}

// One or two sentences above the row.
export function guidance(state) {
  switch (currentStep(state)) {
    case "audit":
      return "These random rows test the model, so its suggestion is hidden.";
    case "review":
      return "Confirm or correct the labels that the model is least sure of.";
    case "download":
      return "Nothing is left to check. Download the result.";
  }
  if (!state.row) return "No row is left to label. Go on to the review, or download the result.";
  if (!state.may_stop) return "Each answer teaches the model, which labels the other rows.";
  if (state.n_in_audit) return "More labels are unlikely to help. Go on to the review.";
  return "More labels are unlikely to help. Go on to check the accuracy.";
}

export function countdown({ row, n_to_audit, n_to_review }) {
  if (row.is_audited) return `Audit: ${counted(n_to_audit, "row")} to go`;
  if (n_to_review) return `Review: ${counted(n_to_review, "row")} to go`;
  return "";
}
