/** Prints what the command itself has to say, apart from its results and from what ranks print. */
export const note = (text: string): void => console.error("torch-distributor: %s", text);
