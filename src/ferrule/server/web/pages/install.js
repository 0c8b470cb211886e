export const installPage = null;
