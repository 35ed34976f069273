extends: ../flawed/constant.yaml
name: constant
cases: [{n: 21, prime: "no"}, {n: 37, prime: "yes"}, {n: 49, prime: "no"}]
