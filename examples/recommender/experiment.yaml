recommend: gateway.yaml
dataset: tasks.jsonl
grid:
  candidates: [4, 8, 16]    # how many of retrieval's best the model sees
  model_weight: [0.5, 1]
score: {ndcg@10: relevant}
accept: [quality>=baseline+0.02, e2e.p50<=1s, llm_served_rate>=80%]
concurrency: 1
limits: {time: 30m, calls: 1200}
validate: {concurrency: [1], requests: 20, trials: 2}
