/** Lower case only, because a table name is a directory name and some file systems ignore case. */
export const TABLE_NAME = /^[a-z][a-z0-9_]{0,99}$/;
