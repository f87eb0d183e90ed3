# An illustration for the raw German Credit table of german.py, in the publishers' own codes.
# It is not the paper's action set. Columns that are not listed are fixed.

features:
  age:           {type: integer, bounds: [18, 120]}
  years_at_home: {type: integer, bounds: [1, 4], actionable: true, direction: up, max_increase: 1}

  # A11 overdrawn, A12 under 200 DM, A13 200 DM or more, A14 no account.
  checking: {type: category, values: [A11, A12, A13, A14], actionable: true, cost: 2}
  # A61 under 100 DM, A62 under 500, A63 under 1,000, A64 1,000 or more, A65 none or unknown.
  savings:  {type: category, values: [A65, A61, A62, A63, A64], actionable: true, direction: up, cost: 2}
  # A101 nobody else is liable, A102 a co-applicant, A103 a guarantor.
  debtors:  {type: category, values: [A101, A102, A103], actionable: true, direction: up, cost: 3}

  # The applicant may ask for a somewhat smaller or shorter loan.
  amount: {type: integer, bounds: [250, 20000], actionable: true, direction: down, max_decrease: 10%, step: 250, cost: 0.002}
  months: {type: integer, bounds: [4, 72], actionable: true, direction: down, max_decrease: 6, step: 3, cost: 0.25}

constraints:
  - {kind: linkage, source: years_at_home, targets: {age: 1}}

  # A balance rises by one band at most, and nobody closes an account.
  - kind: reachability
    features: [checking]
    values: [A11, A12, A13, A14]
    reachable:
      - [1, 1, 0, 0]
      - [0, 1, 1, 0]
      - [0, 0, 1, 0]
      - [0, 1, 0, 1]

  # So do savings.
  - kind: reachability
    features: [savings]
    values: [A65, A61, A62, A63, A64]
    reachable:
      - [1, 1, 0, 0, 0]
      - [0, 1, 1, 0, 0]
      - [0, 0, 1, 1, 0]
      - [0, 0, 0, 1, 1]
      - [0, 0, 0, 0, 1]
