/** How an agent that an engine has started finds its driver. */
export interface Invitation {
  /** The driver's, of which the host may reach only some. */
  addresses: string[];
  port: number;
  token: string;
}

/** Starts a line in which something that an engine runs says why the job cannot start. */
export const ERROR_PREFIX = "torch-distributor: ";
