upstreams:
  local: http://127.0.0.1:8000/v1
routes:
  ranker: {targets: [{upstream: local, model: reranker}]}
recommend: {index: shop.idx, route: ranker, mode: rerank, deadline: 3s, attributes: []}
