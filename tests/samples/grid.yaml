url: http://127.0.0.1:8000/v1
dataset: tasks.jsonl
grid:
  model: [large, small]
  depth: [3]
  prompt: {careful: "Think, then answer: {{question}}", terse: "Answer in {{depth}} words: {{question}}"}
score: {exact: answer}
