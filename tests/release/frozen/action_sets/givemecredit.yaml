# Give Me Some Credit: Table 5 of Kothari et al. (2024) and its four constraints.
# Directions are those of the authors' experiments; the table's Sign column differs.

features:
  Age_leq_24: {type: binary}
  # The paper's name; the band is 25 to 29.
  Age_bt_25_to_30: {type: binary}
  Age_bt_30_to_59: {type: binary}
  Age_geq_60: {type: binary}
  NumberOfDependents_eq_0: {type: binary}
  NumberOfDependents_eq_1: {type: binary}
  NumberOfDependents_geq_2: {type: binary}
  NumberOfDependents_geq_5: {type: binary}
  DebtRatio_geq_1: {type: binary, actionable: true, direction: down}
  MonthlyIncome_geq_3K: {type: binary, actionable: true, direction: up}
  MonthlyIncome_geq_5K: {type: binary, actionable: true, direction: up}
  MonthlyIncome_geq_10K: {type: binary, actionable: true, direction: up}
  # In percent. Only constraint 2 gives these a direction, so Separable lets them rise.
  CreditLineUtilization_geq_10: {type: binary, actionable: true}
  CreditLineUtilization_geq_20: {type: binary, actionable: true}
  CreditLineUtilization_geq_50: {type: binary, actionable: true}
  CreditLineUtilization_geq_70: {type: binary, actionable: true}
  CreditLineUtilization_geq_100: {type: binary, actionable: true}
  # Loans can be paid off.
  AnyRealEstateLoans: {type: binary, actionable: true, direction: down}
  MultipleRealEstateLoans: {type: binary, actionable: true, direction: down}
  AnyCreditLinesAndLoans: {type: binary, actionable: true, direction: down}
  MultipleCreditLinesAndLoans: {type: binary, actionable: true, direction: down}
  HistoryOfLatePayment: {type: binary}
  HistoryOfDelinquency: {type: binary}

constraints:
  # 1. Income rises level by level.
  - kind: thermometer
    features:
      - MonthlyIncome_geq_3K
      - MonthlyIncome_geq_5K
      - MonthlyIncome_geq_10K
    direction: up

  # 2. Use of credit lines falls level by level.
  - kind: thermometer
    features:
      - CreditLineUtilization_geq_10
      - CreditLineUtilization_geq_20
      - CreditLineUtilization_geq_50
      - CreditLineUtilization_geq_70
      - CreditLineUtilization_geq_100
    direction: down

  # 3-4. Nobody has several loans without having one.
  - kind: thermometer
    features:
      - AnyRealEstateLoans
      - MultipleRealEstateLoans
    direction: down
  - kind: thermometer
    features:
      - AnyCreditLinesAndLoans
      - MultipleCreditLinesAndLoans
    direction: down
