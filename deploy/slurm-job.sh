#!/bin/bash
# One load test, sent from every node of the job and then judged as a whole. The arguments are those of bench:
#   sbatch deploy/slurm-job.sh --url llm:8000 --rate 200 --duration 5m --slo 'ttft.p99<=1s'
# Submit it from a folder that all nodes share. The job's exit code is the report's.
#SBATCH --job-name=tailgate
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=00:30:00
set -u

start=$(($(date +%s) + ${LEAD_SECONDS:-60}))
out="runs/slurm-$SLURM_JOB_ID-$start"

# A shard that fails leaves the others running, and the report names it.
srun --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    tailgate bench "$@" --shard auto --start-at "$start" --out "$out" >/dev/null
tailgate report "$out"
