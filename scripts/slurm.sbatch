#!/usr/bin/env bash
# Trains on two nodes of four GPUs, one process a GPU, and queues itself again when its time runs out.
#   sbatch scripts/slurm.sbatch --config=tvnet_tvmi3k_tiles --data=/data/TVMI3K --workdir=/scratch/run
#SBATCH --job-name=microseg
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" microseg train --distributed "$@"
status=$?

# 143: the run saved and left on SIGTERM, which --signal sends to the tasks three minutes before the limit.
if [ "$status" -eq 143 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
