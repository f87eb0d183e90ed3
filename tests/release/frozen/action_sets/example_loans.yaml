# What a loan applicant can change within two years, for the made-up table of loans.py.
# Columns that are not listed, such as region, are fixed too.

features:
  # Nobody chooses to age, but staying at an address takes time: see the linkage below.
  age:           {type: integer, bounds: [18, 120]}
  late_payments: {type: integer, bounds: [0, null]}
  housing:       {type: category, values: [rent, own, with family]}
  bureau_score:  {type: integer, bounds: [300, 900]}

  # A cost is per unit, and says how hard one change is beside another.
  years_at_home: {type: integer, bounds: [0, 60], actionable: true, direction: up, max_increase: 2, cost: 2}
  open_cards:    {type: integer, bounds: [0, 20], actionable: true, direction: down, max_decrease: 2}
  guarantor:     {type: category, values: [no, yes], actionable: true, direction: up, cost: 3}
  employment:    {type: category, values: [unemployed, part time, full time], actionable: true, cost: 4}

  # A limit can be a share of the person's own value.
  income:        {type: real, bounds: [0, null], actionable: true, direction: up, max_increase: 10%, step: 50, cost: 0.01}
  savings:       {type: integer, bounds: [0, null], actionable: true, direction: up, max_increase: 2000, step: 500, cost: 0.002}
  amount:        {type: integer, bounds: [1000, 20000], actionable: true, direction: down, max_decrease: 20%, step: 500, cost: 0.001}

constraints:
  # Each further year at the address is a year of age.
  - {kind: linkage, source: years_at_home, targets: {age: 1}}

  # Employment goes up by one level at most. Row: where one starts; column: where one may end.
  - kind: reachability
    features: [employment]
    values: [unemployed, part time, full time]
    reachable:
      - [1, 1, 0]
      - [0, 1, 1]
      - [0, 0, 1]

  # Someone who stays unemployed cannot save more.
  - kind: if_then
    if: {value: {employment: [unemployed]}}
    then: {change: {savings: [0, 0]}}
