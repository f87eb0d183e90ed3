# Every key and every kind of constraint.
features:
  age:     {type: integer, bounds: [18, null]}
  years:   {type: integer, bounds: [0, 9], actionable: true, direction: up, max_increase: 2, cost: 2}
  savings: {type: real, bounds: [0, null], actionable: true, max_increase: 50%, max_decrease: 0.5, step: 0.5, cost: 0.7}
  home:    {type: category, values: [rent, mortgage, own], actionable: true, cost: 5}
  debt_1k: {type: binary, actionable: true, cost: 1.1}
  debt_5k: {type: binary, actionable: true, cost: 1.3}
  school:  {type: binary, actionable: true, cost: 3}
  degree:  {type: binary, actionable: true, cost: 4}
constraints:
  - {kind: linkage, source: years, targets: {age: 1}}
  - {kind: limit, features: [years, school], weights: [1, 2], min: 0, max: 9, binds: final}
  - {kind: thermometer, features: [debt_1k, debt_5k], direction: down, binds: own}
  - {kind: ordinal, features: [school, degree], direction: up, exhaustive: false}
  - kind: reachability
    features: [home]
    values: [[rent], [mortgage], [own]]
    reachable: [[1, 1, 0], [1, 1, 1], [1, 0, 1]]
  - {kind: if_then, if: {value: {home: [rent]}}, then: {change: {savings: [0, 0]}}}
