extends: ../flawed/chance.yaml
name: chance
seed: [{write: coin.txt, text: "1\n"}]
