// A record's ordinal in an archive combines the index of its member with its ordinal in that member. Ordinals thus
// increase through the archive, and no member has to be counted to number the next.

export const MEMBER_ORDINAL_STRIDE = 2 ** 32;

export const getMemberIndex = (ordinal: number): number => Math.floor(ordinal / MEMBER_ORDINAL_STRIDE);

export const getMemberOrdinal = (ordinal: number): number => ordinal % MEMBER_ORDINAL_STRIDE;
