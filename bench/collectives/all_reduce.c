// Open MPI's all-reduce, by the method of lib/cli/bench/measure.ts. Usage: all_reduce DURATION_MS BYTES...

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostBatches = 1 << 20 };

static int compare(const void* a, const void* b) {
  const double difference = *(const double*)a - *(const double*)b;
  return (difference > 0) - (difference < 0);
}

static double measure(int count, double durationMs, int rank, int ranks) {
  static double times[kMostBatches];
  const int calls = (int)fmin(fmin(50, 100 / log2(ranks + 1)), ceil((double)(1 << 20) / count));
  const float growth = powf(ranks, calls - 1);
  float* data = malloc(count * sizeof(float));
  const double began = MPI_Wtime();
  int batches = 0;
  for (double elapsedMs = 0; (elapsedMs < durationMs || batches <= 3) && batches < kMostBatches; ++batches) {
    for (int i = 0; i < count; ++i) data[i] = rank + 1 + i % 8;
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int i = 0; i < calls; ++i)
      MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    const double end = MPI_Wtime();
    double slowest[] = {(end - start) * 1e6 / calls, (end - began) * 1e3};
    MPI_Allreduce(MPI_IN_PLACE, slowest, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i) {
      if (data[i] != (ranks * (1 + i % 8) + ranks * (ranks - 1) / 2) * growth) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    times[batches] = slowest[0];
    elapsedMs = slowest[1];
  }
  free(data);
  qsort(times + 1, batches - 1, sizeof(double), compare);
  return times[1 + (batches - 1) / 2];
}

int main(int argc, char** argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int i = 2; i < argc; ++i) {
    const double microseconds = measure(atoi(argv[i]) / 4, atof(argv[1]), rank, ranks);
    if (rank == 0) printf("%f\n", microseconds);
  }
  return MPI_Finalize();
}
