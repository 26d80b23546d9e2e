/** Preloaded for TypeScript entries. Imported from here, tsx is our copy, which the user need not install. */
import "tsx";
