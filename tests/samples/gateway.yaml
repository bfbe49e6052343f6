upstreams: {local: "http://127.0.0.1:8000/v1"}
routes:
  ranker: {targets: [local]}
  reranker: {targets: [local]}
  summaries: {targets: [local]}
  small: {targets: [local]}
  large: {targets: [local]}
  long-context: {targets: [local]}
recommend: {index: shop.idx, route: ranker}
