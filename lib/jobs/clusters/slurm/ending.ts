export interface Ending {
  job: string;
  /** Such as "time limit". After scancel there is none. */
  reason?: string;
}

/** Reads slurmstepd's line "*** STEP 7.0 ON n0 CANCELLED AT … DUE TO TIME LIMIT ***". A batch script's says JOB. */
export function endingIn(line: string): Ending | undefined {
  const [, job, reason] =
    /\*\*\* (?:STEP|JOB) (\d+)\S* ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]+[A-Z]))?/.exec(line) ?? [];
  return job ? { job, reason: reason?.toLowerCase() } : undefined;
}
