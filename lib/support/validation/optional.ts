/** Loads an optional peer dependency. `feature` begins the sentence that says what to install if it is absent. */
export async function importOptional<Module>(
  packageName: string,
  feature: string,
  load: () => Promise<Module>,
): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (!code?.endsWith("MODULE_NOT_FOUND") || !message.includes(`'${packageName}`)) throw cause;
    throw new Error(`${feature} needs the optional package ${packageName}. Run: npm install ${packageName}`, {
      cause,
    });
  }
}
