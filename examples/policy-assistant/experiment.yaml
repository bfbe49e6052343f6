url: http://127.0.0.1:8000/v1
dataset: tasks.jsonl
system: You answer questions about company policy.
grid:
  model: [large, small]
  prompt:
    example: |-
      Answer in a few words, then give the label of the rule that you used.

      [X4] Visitors park behind the depot.
      [Y7] Uniforms are washed on Fridays.
      Question: When is my uniform cleaned?
      Answer: On Fridays [Y7]

      {{context}}
      Question: {{question}}
      Answer:
    terse: |-
      {{context}}
      {{question}} Answer briefly, then give the rule's [label].
  depth: [3, 1]
request:
  temperature: 0
  # llama.cpp holds the reply to one short line and one label, so that quoting every passage cannot score.
  grammar: 'root ::= [ -Za-z]{1,40} "[" [A-Z] [0-9] "]"'
max_tokens: 50
retrieve: ./search.py
score:
  - {contains: answer, loose: true, extract: '^([^\[]+)', name: answer}
  - {regex: '\[{{source}}\]', name: citation}
accept: [quality>=0.7, e2e.p50<=10s]
concurrency: 1
limits: {time: 30m, calls: 700}
validate: {concurrency: [1], requests: 10, trials: 2}
