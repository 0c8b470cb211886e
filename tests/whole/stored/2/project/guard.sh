echo The guard says no. >&2; exit 2
