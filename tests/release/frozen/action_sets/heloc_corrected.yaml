# heloc.yaml with both repairs: delinquency flags that mean what they say (recipe
# heloc_repaired), and trade thermometers that bind the end point.
# Constraints 10, 11, 13, 18 and 20 differ.

features:
  ExternalRiskEstimate_geq_40: {type: binary}
  ExternalRiskEstimate_geq_50: {type: binary}
  ExternalRiskEstimate_geq_60: {type: binary}
  ExternalRiskEstimate_geq_70: {type: binary}
  ExternalRiskEstimate_geq_80: {type: binary}
  # No upper bound: waiting adds to it (constraints 9-11).
  YearsOfAccountHistory: {type: integer, bounds: [0, null]}
  AvgYearsInFile_geq_3: {type: binary, actionable: true, direction: up}
  AvgYearsInFile_geq_5: {type: binary, actionable: true, direction: up}
  AvgYearsInFile_geq_7: {type: binary, actionable: true, direction: up}
  MostRecentTradeWithinLastYear: {type: binary, actionable: true}
  MostRecentTradeWithinLast2Years: {type: binary, actionable: true}
  AnyDerogatoryComment: {type: binary}
  AnyTrade120DaysDelq: {type: binary}
  AnyTrade90DaysDelq: {type: binary}
  AnyTrade60DaysDelq: {type: binary}
  AnyTrade30DaysDelq: {type: binary}
  NoDelqEver: {type: binary}
  # On if there was a delinquency within that many years.
  YearsSinceLastDelqTrade_leq_1: {type: binary, actionable: true, direction: down}
  YearsSinceLastDelqTrade_leq_3: {type: binary, actionable: true, direction: down}
  YearsSinceLastDelqTrade_leq_5: {type: binary, actionable: true, direction: down}
  # Trades can be closed and balances paid off.
  NumInstallTrades_geq_2: {type: binary, actionable: true, direction: down}
  NumInstallTradesWBalance_geq_2: {type: binary, actionable: true, direction: down}
  NumRevolvingTrades_geq_2: {type: binary, actionable: true, direction: down}
  NumRevolvingTradesWBalance_geq_2: {type: binary, actionable: true, direction: down}
  NumInstallTrades_geq_3: {type: binary, actionable: true, direction: down}
  NumInstallTradesWBalance_geq_3: {type: binary, actionable: true, direction: down}
  NumRevolvingTrades_geq_3: {type: binary, actionable: true, direction: down}
  NumRevolvingTradesWBalance_geq_3: {type: binary, actionable: true, direction: down}
  NumInstallTrades_geq_5: {type: binary, actionable: true, direction: down}
  NumInstallTradesWBalance_geq_5: {type: binary, actionable: true, direction: down}
  NumRevolvingTrades_geq_5: {type: binary, actionable: true, direction: down}
  NumRevolvingTradesWBalance_geq_5: {type: binary, actionable: true, direction: down}
  NumInstallTrades_geq_7: {type: binary, actionable: true, direction: down}
  NumInstallTradesWBalance_geq_7: {type: binary, actionable: true, direction: down}
  NumRevolvingTrades_geq_7: {type: binary, actionable: true, direction: down}
  NumRevolvingTradesWBalance_geq_7: {type: binary, actionable: true, direction: down}
  NetFractionInstallBurden_geq_10: {type: binary, actionable: true, direction: down}
  NetFractionInstallBurden_geq_20: {type: binary, actionable: true, direction: down}
  NetFractionInstallBurden_geq_50: {type: binary, actionable: true, direction: down}
  NetFractionRevolvingBurden_geq_10: {type: binary, actionable: true, direction: down}
  NetFractionRevolvingBurden_geq_20: {type: binary, actionable: true, direction: down}
  NetFractionRevolvingBurden_geq_50: {type: binary, actionable: true, direction: down}
  NumBank2NatlTradesWHighUtilizationGeq2: {type: binary, actionable: true, direction: down}

constraints:
  # 1-8. Clearing a trade with a balance also takes it out of the count of trades.
  - kind: linkage
    source: NumRevolvingTradesWBalance_geq_2
    targets: {NumRevolvingTrades_geq_2: 1}
  - kind: linkage
    source: NumInstallTradesWBalance_geq_2
    targets: {NumInstallTrades_geq_2: 1}
  - kind: linkage
    source: NumRevolvingTradesWBalance_geq_3
    targets: {NumRevolvingTrades_geq_3: 1}
  - kind: linkage
    source: NumInstallTradesWBalance_geq_3
    targets: {NumInstallTrades_geq_3: 1}
  - kind: linkage
    source: NumRevolvingTradesWBalance_geq_5
    targets: {NumRevolvingTrades_geq_5: 1}
  - kind: linkage
    source: NumInstallTradesWBalance_geq_5
    targets: {NumInstallTrades_geq_5: 1}
  - kind: linkage
    source: NumRevolvingTradesWBalance_geq_7
    targets: {NumRevolvingTrades_geq_7: 1}
  - kind: linkage
    source: NumInstallTradesWBalance_geq_7
    targets: {NumInstallTrades_geq_7: 1}

  # 9-11. Waiting lengthens the history. Flags turn off in turn, after 1, 3 and 5 years,
  # so each adds only the years since the one before.
  - kind: linkage
    source: YearsSinceLastDelqTrade_leq_1
    targets: {YearsOfAccountHistory: -1}
  - kind: linkage
    source: YearsSinceLastDelqTrade_leq_3
    targets: {YearsOfAccountHistory: -2}
  - kind: linkage
    source: YearsSinceLastDelqTrade_leq_5
    targets: {YearsOfAccountHistory: -2}

  # 12. Anyone can open a trade, and a trade of the last year can age past two.
  - kind: reachability
    features: [MostRecentTradeWithinLastYear, MostRecentTradeWithinLast2Years]
    values: [[0, 0], [1, 0], [0, 1], [1, 1]]
    reachable:
      - [1, 0, 0, 1]
      - [0, 1, 0, 1]
      - [0, 0, 1, 1]
      - [1, 0, 0, 1]

  # 13. As years pass the flags go off in turn: one year, then three, then five.
  - kind: thermometer
    features:
      - YearsSinceLastDelqTrade_leq_5
      - YearsSinceLastDelqTrade_leq_3
      - YearsSinceLastDelqTrade_leq_1
    direction: down

  # 14-16. Time on file rises and burdens fall, level by level.
  - kind: thermometer
    features:
      - AvgYearsInFile_geq_3
      - AvgYearsInFile_geq_5
      - AvgYearsInFile_geq_7
    direction: up
  - kind: thermometer
    features:
      - NetFractionRevolvingBurden_geq_10
      - NetFractionRevolvingBurden_geq_20
      - NetFractionRevolvingBurden_geq_50
    direction: down
  - kind: thermometer
    features:
      - NetFractionInstallBurden_geq_10
      - NetFractionInstallBurden_geq_20
      - NetFractionInstallBurden_geq_50
    direction: down

  # 17-20. Counts of trades fall level by level, side effects included.
  - kind: thermometer
    features:
      - NumRevolvingTradesWBalance_geq_2
      - NumRevolvingTradesWBalance_geq_3
      - NumRevolvingTradesWBalance_geq_5
      - NumRevolvingTradesWBalance_geq_7
    direction: down
  - kind: thermometer
    features:
      - NumRevolvingTrades_geq_2
      - NumRevolvingTrades_geq_3
      - NumRevolvingTrades_geq_5
      - NumRevolvingTrades_geq_7
    direction: down
  - kind: thermometer
    features:
      - NumInstallTradesWBalance_geq_2
      - NumInstallTradesWBalance_geq_3
      - NumInstallTradesWBalance_geq_5
      - NumInstallTradesWBalance_geq_7
    direction: down
  - kind: thermometer
    features:
      - NumInstallTrades_geq_2
      - NumInstallTrades_geq_3
      - NumInstallTrades_geq_5
      - NumInstallTrades_geq_7
    direction: down
