/** Each rank's data has another slope, so only averaged gradients lead to 3. */
export const slopeFor = (rank, worldSize) => 3 + rank - (worldSize - 1) / 2;
