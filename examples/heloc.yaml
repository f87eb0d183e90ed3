# For FICO's raw table. Its codes: -7 means never, -8 no usable record, and -9 no record at all.
description: What a homeowner can do within a year, without new credit.

features:
  wait: {type: integer, start: 0, bounds: [0, 12], step: 3, actionable: true, cost: 0.5, label: Months of waiting}

  # These only pass with time.
  MSinceOldestTradeOpen:        {type: integer, bounds: [0, null], special: [-7, -8, -9], label: Months since the first account}
  AverageMInFile:               {type: integer, bounds: [0, null], special: [-7, -8, -9], label: Average age of accounts}
  MSinceMostRecentDelq:         {type: integer, bounds: [0, null], special: [-7, -8, -9], label: Months since a late payment}
  MSinceMostRecentInqexcl7days: {type: integer, bounds: [0, null], special: [-7, -8, -9], label: Months since an inquiry}

  NetFractionRevolvingBurden:
    {type: integer, bounds: [0, null], special: [-7, -8, -9], actionable: true, direction: down,
     max_decrease: 30, step: 5, cost: 0.2, label: Percent of credit in use}
  # Only cards that are near their limit count as worth paying off.
  NumRevolvingTradesWBalance:
    {type: integer, bounds: [0, null], special: [-7, -8, -9], actionable: true, direction: down,
     max_decrease: NumBank2NatlTradesWHighUtilization, cost: 2, label: Cards with a balance}

constraints:
  - kind: linkage
    source: wait
    targets: {MSinceOldestTradeOpen: 1, AverageMInFile: 1, MSinceMostRecentDelq: 1, MSinceMostRecentInqexcl7days: 1}
