/** What a check found. A note is something that only some jobs need, and a problem stops every job that uses tensors. */
export type Finding = { subject: string; detail: string; host?: string } & (
  { status: "ok" } | { status: "note" | "problem"; fix: string }
);

export const ok = (subject: string, detail: string): Finding => ({ subject, status: "ok", detail });

export function note(subject: string, detail: string, fix: string): Finding {
  return { subject, status: "note", detail, fix };
}

export function problem(subject: string, detail: string, fix: string): Finding {
  return { subject, status: "problem", detail, fix };
}
