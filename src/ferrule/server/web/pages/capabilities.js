export const capabilitiesPage = null;
