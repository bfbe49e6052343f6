# The models were a scripted mock's.
url: http://127.0.0.1:34927/v1
dataset: tasks.jsonl
grid:
  model: [good, m0]
  request: {temperature: [0]}
prompt: "Answer: {{question}}"
check: sed -u s/.*/true/
score: {exact: answer}
accept: [quality>=0.6, e2e.p50<=10s]
confidence: 0
shards: 2
price: {in: 1, out: 2}
validate: {concurrency: 2, requests: 3, trials: 1}
